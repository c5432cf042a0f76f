"""The hybrid quantum ensemble of Xiong et al., its members, and the models that it is compared with."""
